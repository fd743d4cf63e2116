"""Task priming, the paper's mission control: a prior for the classes that `task` names."""

import numpy as np

TASK_CLASS_PRIOR = 3.0
TASK_LOGIT_BIAS = 0.5
NON_TASK_PRIORITY = 0.2


class TaskPrior:
    """Each array has a value for each class. Without `task_columns` all are neutral."""

    def __init__(self, class_count: int, task_columns: list[int]) -> None:
        sign = np.full(class_count, -1 if task_columns else 0)
        sign[task_columns] = 1
        self.class_weights = np.where(sign > 0, TASK_CLASS_PRIOR, 1).astype(np.float32)
        self.existence_logits = TASK_LOGIT_BIAS * sign
        self.priority_weights = np.where(sign < 0, NON_TASK_PRIORITY, 1)
