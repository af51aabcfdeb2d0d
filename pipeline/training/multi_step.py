"""Running several training steps per call on each backend, so that a device rarely waits.

Keras's `steps_per_execution` returns only the last step's outputs, and the sampler needs them all.
"""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

from pipeline.network.backend import BACKEND_NAME

# Maps images, transforms, one-hot targets and learning rates to softmax outputs. The first axis of
# each is the step.
MultiStepFunction = Callable[..., np.ndarray]


def create_multi_step_function(model: keras.Model) -> MultiStepFunction:
    """Wrap the `train_step` of a compiled model, whose logs hold its `outputs`, in a loop."""
    factories = {
        "tensorflow": _create_tensorflow_function,
        "jax": _create_jax_function,
        "torch": _create_torch_function,
    }
    return factories[BACKEND_NAME](model)


def _run_step(
    model: keras.Model, images: Any, transforms: Any, targets: Any, learning_rate: Any
) -> Any:
    model.optimizer.learning_rate.assign(learning_rate)
    logs = model.train_step(((images, transforms), targets))
    return ops.stop_gradient(logs["outputs"])


def _create_torch_function(model: keras.Model) -> MultiStepFunction:
    def run_steps(*arrays: np.ndarray) -> np.ndarray:
        inputs_by_step = zip(*map(ops.convert_to_tensor, arrays), strict=True)
        outputs = [_run_step(model, *inputs) for inputs in inputs_by_step]
        return ops.convert_to_numpy(ops.stack(outputs))

    return run_steps


def _create_tensorflow_function(model: keras.Model) -> MultiStepFunction:
    import tensorflow as tf

    functions_by_signature: dict[tuple, Any] = {}

    def run_graph_loop(*tensors: Any) -> Any:
        return tf.map_fn(
            lambda inputs: _run_step(model, *inputs),
            tensors,
            fn_output_signature=tf.float32,
            parallel_iterations=1,
        )

    def run_steps(*arrays: np.ndarray) -> np.ndarray:
        signature = tuple(tf.TensorSpec((None, *array.shape[1:]), array.dtype) for array in arrays)
        if signature not in functions_by_signature:
            function = tf.function(run_graph_loop, signature, autograph=False)
            functions_by_signature[signature] = function
        return functions_by_signature[signature](*arrays).numpy()

    return run_steps


def _create_jax_function(model: keras.Model) -> MultiStepFunction:
    import jax

    variable_groups = [  # the layout of the state in Keras's stateless `train_step`
        model.trainable_variables,
        model.non_trainable_variables,
        model.optimizer.variables,
        model.metrics_variables,
    ]
    optimizer_variable_names = [variable.name for variable in model.optimizer.variables]
    learning_rate_index = optimizer_variable_names.index("learning_rate")

    @jax.jit
    def train_step(state: Any, images: Any, transforms: Any, targets: Any, rate: Any) -> Any:
        _, _, optimizer_state, _ = state
        optimizer_state[learning_rate_index] = rate
        return model.train_step(state, ((images, transforms), targets))

    def run_steps(*arrays: np.ndarray) -> np.ndarray:
        state = tuple([variable.value for variable in group] for group in variable_groups)
        outputs = []
        for inputs in zip(*arrays, strict=True):
            logs, state = train_step(state, *inputs)
            outputs.append(logs["outputs"])
        variables = keras.tree.flatten(variable_groups)
        for variable, value in zip(variables, jax.tree.leaves(state), strict=True):
            variable.assign(value)
        return np.stack(outputs)

    return run_steps
