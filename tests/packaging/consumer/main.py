import numpy as np

import tenslet

rng = np.random.default_rng(0)
expected = np.einsum("ir,jr,kr->ijk", *(rng.normal(size=(size, 2)) for size in (16, 8, 6)))
readings = expected + rng.normal(0, 0.001, expected.shape)
readings[3, 2, 1] += 50

fit = tenslet.robust_tucker(readings, 2)
print(f"Python, tenslet {tenslet.__version__}: {fit}")
assert np.argmax(abs(fit.scores)) == np.ravel_multi_index((3, 2, 1), expected.shape)
assert abs(fit.to_tensor() - expected).max() < 0.01
