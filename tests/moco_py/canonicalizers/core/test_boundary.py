import tensorflow as tf

from tests.support.harness import Cases, floats, ints, v1, weights

raw = tf.raw_ops
cases = Cases()

for name in ("Identity", "Snapshot", "StopGradient", "PreventGradient"):
    cases.add(name, lambda x, name=name: getattr(raw, name)(input=x) * 2, floats(2, 3))
for name in ("CheckNumerics", "CheckNumericsV2"):
    cases.add(name, lambda x, name=name: getattr(raw, name)(tensor=x, message="m"), floats(3))
cases.add("Print", lambda x: raw.Print(input=x, data=["x is", x], first_n=0), floats(2))
cases.add("DeepCopy", lambda x: raw.DeepCopy(x=x) + 1, ints(4))
cases.add("IdentityN", lambda x, n: raw.IdentityN(input=[n, x]), floats(2), ints(3))
cases.add("default", lambda x: x * v1.placeholder_with_default(weights(3), [3]), floats(2, 3))
cases.add("constant output", lambda x: [x, tf.constant(weights(2, 2))], floats(1))
cases.add("string output", lambda x: [x, tf.constant("label")], floats(1))
cases.add("unread input", lambda x, _: -x, floats(2), ints(3))
cases.add("one tensor twice", lambda x: [tf.tanh(x)] * 2, floats(2))

test_matches_tensorflow = cases.test()
