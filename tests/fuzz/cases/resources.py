"""Builds and saves a model with variables and tables, in each of the ways that TensorFlow has."""

import contextlib
import zlib
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tests.fuzz.cases.case import open_session
from tests.support.harness import plain

v1 = tf.compat.v1


class Form(NamedTuple):
    # Only a tf.function puts the accesses to a variable in order by itself.
    is_tf2: bool
    has_v1_control_flow: bool = False
    has_reference_variables: bool = False


TF2 = Form(is_tf2=True)
TF1_FORMS = (Form(False), Form(False, True), Form(False, True, True))


class Resources:
    """What the signatures of one model share."""

    def __init__(self, form, folder):
        self.form, self.folder = form, folder
        self.variables, self.first_values = {}, {}
        self.tables = []
        # The ops that fill TF1's mutable tables before it is saved.
        self.insertions = []

    def variable(self, name, shape, dtype="float32", grows=False):
        """The same for the same name and shape, whichever step asks first."""
        name = "_".join(map(str, (name, *shape)))
        if name not in self.variables:
            rng = np.random.default_rng(zlib.crc32(name.encode()))
            value = rng.uniform(-1, 1, shape) if dtype == "float32" else rng.integers(0, 3, shape)
            self.first_values[name] = value = np.asarray(value, dtype)
            declared = tf.TensorShape([None, *shape[1:]] if grows else shape)
            is_resource = not self.form.has_reference_variables
            with tf.init_scope():
                self.variables[name] = v1.Variable(
                    value, name=name, shape=declared, use_resource=is_resource
                )
        return self.variables[name]

    def table(self, make):
        with tf.init_scope():
            self.tables.append(make())
        return self.tables[-1]


def _named(outputs):
    return {f"y{place}": tf.identity(y, f"y{place}") for place, y in enumerate(outputs)}


class Tf2Model:
    """`builders` has a function from inputs to outputs for each signature's key."""

    def __init__(self, resources, builders, specs, path):
        self._resources = resources
        self._functions = {key: self._traced(build, specs) for key, build in builders.items()}
        module = tf.Module()
        module.held = [*resources.variables.values(), *resources.tables]
        with _without_grappler():
            tf.saved_model.save(module, str(path), self._functions)

    @staticmethod
    def _traced(build, specs):
        function = tf.function(lambda *inputs: _named(build(*inputs)), autograph=False)
        return function.get_concrete_function(*specs)

    def answers(self, calls):
        """The results by name for each key and its feeds, from the state that was saved."""
        for name, variable in self._resources.variables.items():
            variable.assign(self._resources.first_values[name])
        with _without_grappler():
            runs = [self._functions[key](*map(tf.constant, x.values())) for key, x in calls]
        return [{name: plain(y.numpy()) for name, y in run.items()} for run in runs]

    def close(self):
        pass


@contextlib.contextmanager
def _without_grappler():
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    try:
        yield
    finally:
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": False})


class Tf1Model:
    def __init__(self, resources, builders, specs, path):
        if resources.form.has_v1_control_flow:
            v1.disable_control_flow_v2()
        try:
            with tf.Graph().as_default() as graph:
                self._ends = {
                    key: self._built(key, build, specs) for key, build in builders.items()
                }
                self._reset = v1.global_variables_initializer()
                fill_tables, saver = v1.tables_initializer(), v1.train.Saver(allow_empty=True)
                self._session = open_session(graph)
                self._session.run([self._reset, fill_tables, resources.insertions])
                self._save(path, fill_tables, saver)
        finally:
            v1.enable_control_flow_v2()

    @staticmethod
    def _built(key, build, specs):
        with tf.name_scope(key):
            inputs = {one.name: v1.placeholder(one.dtype, one.shape, one.name) for one in specs}
            return inputs, _named(build(*inputs.values()))

    def _save(self, path, fill_tables, saver):
        signature = v1.saved_model.predict_signature_def
        builder = v1.saved_model.Builder(str(path))
        builder.add_meta_graph_and_variables(
            self._session,
            ["serve"],
            {key: signature(*ends) for key, ends in self._ends.items()},
            v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS),
            main_op=fill_tables,
            saver=saver,
        )
        builder.save()

    def answers(self, calls):
        self._session.run(self._reset)
        runs = []
        for key, feeds in calls:
            inputs, outputs = self._ends[key]
            results = self._session.run(outputs, {inputs[name]: x for name, x in feeds.items()})
            runs.append({name: plain(y).copy() for name, y in results.items()})
        return runs

    def close(self):
        self._session.close()
