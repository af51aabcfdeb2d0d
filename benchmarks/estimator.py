"""Measure the package's import time, and the estimator's latency for one image.

Usage: python benchmarks/estimator.py MODELS, where MODELS is a models/ directory.
"""

import sys
import time
import timeit

import numpy as np

WARM_CALL_COUNT = 100


def main() -> None:
    """Print the import time, the first call's latency, and the percentiles of later calls."""
    start_time = time.perf_counter()
    import pipeline

    print(f"import pipeline: {time.perf_counter() - start_time:.3f} s")

    classifier = pipeline.load(sys.argv[1])
    schema = classifier.ensemble_.schema
    image = np.reshape(schema.mean_image, (1, *schema.shape))
    first_seconds, *warm_seconds = timeit.repeat(
        lambda: classifier.predict(image), number=1, repeat=1 + WARM_CALL_COUNT
    )
    median_ms, p95_ms = np.quantile(warm_seconds, [0.5, 0.95]) * 1000
    print(
        f"one image, {classifier.size} members: {first_seconds:.1f} s for the first call, then "
        f"{median_ms:.0f} ms (median), {p95_ms:.0f} ms (95th percentile)"
    )


if __name__ == "__main__":
    main()
