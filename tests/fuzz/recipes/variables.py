"""Recipes that read and write variables, also in conditionals, loops and nested functions.

A statement is a function from a tensor to one of the same shape. All its random choices are made
before it is traced, since TensorFlow may trace a body twice.
"""

import tensorflow as tf

from tests.fuzz.recipes.draw import recipe

ROWS = 3


class Program:
    """Draws statements. In a TF1 graph, each access waits for the tensor that it is given."""

    def __init__(self, d, channels):
        self.d, self.channels = d, channels
        self.form = d.growth.resources.form

    def variable(self, name, *shape, **options):
        return self.d.growth.resources.variable(name, shape, **options)

    def any_float(self):
        name, shape = self.d.pick(("a", [self.channels]), ("b", [self.channels]), ("c", []))
        return self.variable(name, *shape)

    def counter(self):
        dtype = self.d.pick("int32", "int32", "int64")
        return self.variable(f"count_{dtype}", dtype=dtype)

    def after(self, *values):
        if self.form.is_tf2:
            return tf.control_dependencies([])
        return tf.control_dependencies([tf.identity(x) if tf.is_tensor(x) else x for x in values])

    def read(self, variable, y):
        with self.after(y):
            value = variable.read_value()
        # A reference variable's value would show the writes that follow.
        if not self.form.has_reference_variables:
            return value
        invert = tf.logical_not if value.dtype == tf.bool else tf.negative
        return invert(invert(value))

    def write(self, y, access):
        """y, once `access` has run."""
        with self.after(y):
            done = access()
        if self.form.is_tf2:
            return y
        with tf.control_dependencies([done]):
            return tf.identity(y)

    def summary(self, y, rank=1):
        rows = tf.reshape(y, [-1, self.channels])
        return tf.tanh(tf.reduce_mean(rows, 0 if rank else None))

    def statement(self, depth):
        simple = (self.reading,) * 3 + (self.writing,) * 3 + (self.exchange, self.swap)
        rare = (self.counting, self.flagging, self.ring_buffer, self.weights, self.history)
        compound = (self.conditional, self.conditional, self.loop, self.call) * 3
        if depth and self.d.chance(0.5):
            return self.d.pick(*compound)(depth - 1)
        return self.d.pick(*simple, *rare)()

    def block(self, depth):
        statements = [self.statement(depth) for _ in range(self.d.pick(1, 1, 2, 2, 3))]
        is_for_effect = self.d.chance(0.15)

        def run(y):
            result = y
            for statement in statements:
                result = statement(result)
            return self.write(y, lambda: result) if is_for_effect else result

        return run

    def reading(self):
        variable, scale = self.any_float(), self.d.scalar()
        combine = self.d.pick(tf.add, tf.subtract, lambda y, v: y * tf.tanh(v) + 0.3)
        return lambda y: combine(y * 0.7, self.read(variable, y) * scale)

    def writing(self):
        variable, constant = self.any_float(), self.d.scalar()
        update = self.d.pick(variable.assign, variable.assign_add, variable.assign_sub)
        rank, uses_result = variable.shape.rank, self.d.chance(0.3)
        value = self.d.pick(
            *[lambda y: self.summary(y, rank)] * 3,
            lambda y: tf.fill(variable.shape, constant),
            lambda y: tf.tanh(self.read(variable, y) * constant),
            lambda y: (
                self.read(variable, y) if update == variable.assign else -self.summary(y, rank)
            ),
        )

        def write_and_use(y):
            with self.after(y):
                return y + tf.tanh(update(value(y)))

        return write_and_use if uses_result else lambda y: self.write(y, lambda: update(value(y)))

    def exchange(self):
        """The old value is used after the write."""
        variable = self.any_float()

        def run(y):
            old = self.read(variable, y)
            with self.after(old):
                y = self.write(y, lambda: variable.assign(self.summary(y, variable.shape.rank)))
            return y - old

        return run

    def swap(self):
        a, b = (self.variable(name, self.channels) for name in "ab")

        def run(y):
            old_a, old_b = self.read(a, y), self.read(b, y)
            with self.after(old_a, old_b):
                return self.write(self.write(y, lambda: a.assign(old_b)), lambda: b.assign(old_a))

        return run

    def counting(self):
        count, step, shows = self.counter(), self.d.number(1, 2), self.d.chance()

        def run(y):
            y = self.write(y, lambda: count.assign_add(step))
            return y + tf.cast(self.read(count, y) % 5, tf.float32) * 0.2 if shows else y

        return run

    def flagging(self):
        flag, test = self.variable("flag", dtype="bool"), self.predicate()
        return lambda y: self.write(y, lambda: flag.assign(tf.logical_not(test(y))))

    def ring_buffer(self):
        rows, count = self.variable("rows", ROWS, self.channels), self.counter()
        fixed, is_fixed = self.d.number(0, ROWS - 1), self.d.chance(0.3)
        scatter = self.d.pick(rows.scatter_update, rows.scatter_add, rows.scatter_sub)
        scatter_nd = self.d.pick(rows.scatter_nd_update, rows.scatter_nd_add)
        stores = [
            lambda at, row, y: scatter(tf.IndexedSlices(row[None], at[None])),
            lambda at, row, y: scatter_nd(at[None, None], row[None]),
            lambda at, row, y: rows.assign(tf.concat([self.read(rows, y)[1:], row[None]], 0)),
            lambda at, row, y: rows[fixed].assign(row),
        ]
        store = self.d.pick(*stores)
        gathers = self.d.chance()

        def run(y):
            at = tf.constant(fixed) if is_fixed else self.read(count, y) % ROWS
            y = self.write(y, lambda: store(at, self.summary(y), y))
            if not gathers:
                return y + tf.reduce_mean(self.read(rows, y), 0)
            with self.after(y):
                source = self.read(rows, y) if self.form.has_reference_variables else rows
                return y + tf.gather(source, (at + 1) % ROWS)

        return run

    def weights(self):
        kernel = self.variable("kernel", self.channels, self.channels)
        is_written = self.d.chance(0.2)

        def run(y):
            y = tf.tanh(tf.einsum("...i,ij->...j", y, self.read(kernel, y)))
            if not is_written:
                return y
            return self.write(y, lambda: kernel.assign(tf.transpose(self.read(kernel, y))))

        return run

    def history(self):
        """A variable that grows, as an attention cache does."""
        if self.form.has_reference_variables:
            return self.reading()
        past, kept = self.variable("past", 1, self.channels, grows=True), self.d.pick(0, 0, -3)

        def run(y):
            rows = tf.concat([self.read(past, y)[kept:], self.summary(y)[None]], 0)
            return self.write(y, lambda: past.assign(rows)) + tf.reduce_mean(rows, 0)

        return run

    def predicate(self):
        """Only inputs, counters and flags are exact enough to decide by."""
        x, place, constant = self.d.growth.inputs[0], self.d.number(0, 1), self.d.chance()
        source = self.d.pick("input", "outer", "outer", "counter", "counter", "flag", "constant")
        if source == "outer":
            computed_outside = tf.reshape(x, [-1])[place] > 0
            return lambda y: computed_outside
        if source == "counter":
            count = self.counter()
            return lambda y: tf.equal(self.read(count, y) % 2, 0)
        if source == "flag":
            flag = self.variable("flag", dtype="bool")
            return lambda y: self.read(flag, y)
        return lambda y: (
            tf.reshape(x, [-1])[place] > 0 if source == "input" else tf.constant(constant)
        )

    def conditional(self, depth):
        test, then = self.predicate(), self.block(depth)
        otherwise = self.block(depth) if self.d.chance() else tf.identity
        if self.d.chance(0.15):
            branches, step = (then, otherwise, self.block(depth)), self.d.number(1, 3)
            return lambda y: tf.switch_case(
                tf.cast(test(y), tf.int32) * step,
                [lambda branch=branch: branch(y) for branch in branches],
            )
        waits = self.d.chance(0.4)

        def run(y):
            holds = test(y)
            with self.after(*[y] * waits):
                return tf.cond(holds, lambda: then(y), lambda: otherwise(y))

        return run

    def loop(self, depth):
        body, steps, waits = self.block(depth), self.d.number(0, 3), self.d.chance(0.3)
        test, ending = self.predicate(), self.d.pick("fixed", "fixed", "before", "each step")

        def run(y):
            count = steps + tf.cast(test(y), tf.int32) if ending == "before" else steps

            def goes_on(i, y):
                return (i < count) & ((i < 1) | test(y)) if ending == "each step" else i < count

            def step(i, z):
                return i + 1, tf.ensure_shape(tf.tanh(body(z)), y.shape)

            with self.after(*[y] * waits):
                return tf.while_loop(goes_on, step, (0, y))[1]

        return run

    def call(self, depth):
        body, calls = self.block(depth), self.d.number(1, 2)
        if self.form.has_reference_variables:
            return body
        function = tf.function(body, autograph=False)
        return lambda y: function(function(y)) if calls == 2 else function(y)


def _step(d, draw_statement):
    x = d.tensor(1, 2, 3, 4, channels=True)
    program = Program(d, x.shape[-1])
    statement = draw_statement(program)
    d.growth.last_access = statement(program.write(x, lambda: d.growth.last_access))
    return d.growth.last_access


@recipe(3)
def accesses(d):
    return _step(d, lambda program: program.block(0))


@recipe(2)
def conditional_accesses(d):
    return _step(d, lambda program: program.conditional(d.pick(0, 0, 1)))


@recipe(2)
def repeated_accesses(d):
    return _step(d, lambda program: program.loop(d.pick(0, 0, 1)))


@recipe()
def called_accesses(d):
    return _step(d, lambda program: program.call(d.pick(0, 1)))
