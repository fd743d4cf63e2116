import subprocess
import sys


def run_script(script):
    """In a new process, because this one has imported everything already."""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)


def test_tracking_and_refitting_skip_unused_modules_which_still_work_afterwards():
    run_script("""
import sys
import numpy as np
import bio_vision.pipeline
from bio_vision.learning.svm_fit import fit_svm
from bio_vision.vap.classifier.svm import Projection

points, classes = np.eye(4), np.array([0, 0, 1, 1])
assert fit_svm(Projection(np.zeros(4), points), points, classes, classes > 0).is_fitted
loaded = {"scipy.stats", "sklearn.linear_model", "sklearn.metrics"} & set(sys.modules)
assert not loaded, loaded

from filterpy.kalman import KalmanFilter
from sklearn.preprocessing import QuantileTransformer, SplineTransformer
kalman = KalmanFilter(1, 1)
kalman.update(np.zeros(1))
assert np.isclose(kalman.likelihood, (2 * np.pi) ** -0.5)
assert SplineTransformer().fit_transform(points).shape == (4, 28)
assert QuantileTransformer(n_quantiles=4, output_distribution="normal").fit_transform(points).any()

import scipy.stats
from sklearn.linear_model import LogisticRegressionCV
assert scipy.stats.norm.cdf(0) == 0.5
assert LogisticRegressionCV(cv=2).fit(points, classes).coef_.shape == (1, 4)
""")


def test_submodules_and_names_can_be_used_inside_the_context():
    run_script("""
import sys
from bio_vision.core.lazy_imports import defer_imports

with defer_imports("xml.dom", "xml.sax"):
    from xml.dom import Node
    from xml.sax.saxutils import escape
    assert "xml.dom.domreg" not in sys.modules
    assert "xml.sax.handler" in sys.modules
    assert Node.TEXT_NODE == 3 and escape("<") == "&lt;"
assert "xml.dom.domreg" in sys.modules and "xml.sax" not in sys.modules
""")
