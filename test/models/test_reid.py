"""A user's re-identification model, as ONNX."""

import numpy as np
import pytest
from onnx import TensorProto, helper, save

from bio_vision.core.errors import InputError
from bio_vision.models.reid import IMAGENET_MEAN, IMAGENET_STD, ReidNetwork, ReidSettings


def load_model(path, input_shape, operator="GlobalAveragePool"):
    graph = helper.make_graph(
        [helper.make_node(operator, ["images"], ["features"])],
        "reid",
        [helper.make_tensor_value_info("images", TensorProto.FLOAT, input_shape)],
        [helper.make_tensor_value_info("features", TensorProto.FLOAT, None)],
    )
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return ReidNetwork(ReidSettings(reid_model=str(path)))


@pytest.mark.parametrize("shape", [[1, 3, 256, 128], [16, 3, 64, 64], ["n", 3, "h", "w"]])
def test_onnx_model_receives_normalized_rgb(tmp_path, shape):
    colors_bgr = np.array([[10, 90, 250], [200, 30, 60]], np.uint8)
    embeddings = load_model(tmp_path / "a.onnx", shape)(
        np.tile(colors_bgr[:, None, None], (1, 96, 96, 1))
    )
    expected = (colors_bgr[:, ::-1] - np.array(IMAGENET_MEAN)) / IMAGENET_STD
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(embeddings, expected, atol=0.02)


def test_unusable_model_is_refused_with_its_cause(tmp_path):
    path = tmp_path / "a.onnx"
    with pytest.raises(InputError, match="no such file"):
        ReidNetwork(ReidSettings(reid_model=str(path)))
    with pytest.raises(InputError, match="expected one input of N x 3 x H x W"):
        load_model(path, [1, 256, 128, 3])
    with pytest.raises(InputError, match="expected 1 x D"):
        load_model(path, [1, 3, 8, 8], "Relu")
    path.write_text("not a model")
    with pytest.raises(InputError, match="cannot load the reid_model"):
        ReidNetwork(ReidSettings(reid_model=str(path)))
