"""How many tasks a local pool runs at once, given the cores, the memory and joblib's limit."""

import os
import sys
import threading
import time
from pathlib import Path

import joblib
import pytest
from support import (
    create_jobs,
    load_dataset,
    load_params,
    run_cli_expecting_error,
    run_shell,
    run_stages,
    set_params,
    start_process,
    write_small_dataset,
)

from pipeline.errors import ConfigError
from pipeline.parallel import resources
from pipeline.parallel.local_pool import LocalPool
from pipeline.parallel.worker_group import WorkerGroup
from pipeline.training.cost_model import IDLE_WORKER_BYTES


@pytest.fixture
def prepared_workspace(workspace, monkeypatch):
    """Provide a prepared dataset, and prevent `reserve_workers` from starting processes."""
    write_small_dataset()
    run_stages("fetch", "prepare")
    monkeypatch.setattr(WorkerGroup, "start_workers", lambda *arguments: None)


def simulate_machine(monkeypatch, core_count, max_worker_count):
    """Simulate `core_count` cores, and the memory for `max_worker_count` idle workers."""
    available_bytes = max_worker_count * IDLE_WORKER_BYTES
    monkeypatch.setattr(resources, "count_cores", lambda: core_count)
    monkeypatch.setattr(resources, "get_available_bytes", lambda reusable_bytes: available_bytes)


def get_default_worker_count():
    return LocalPool().worker_count


@pytest.mark.parametrize(
    ("max_worker_count", "requested_count", "job_count", "first_round_size"),
    [(9, None, 15, 3), (9, None, 14, 2), (2, None, 15, 2), (9, 2, 15, 2)],
)
def test_remainder_job_joins_the_first_round(
    prepared_workspace, monkeypatch, max_worker_count, requested_count, job_count, first_round_size
):
    core_count = 2
    simulate_machine(monkeypatch, core_count, max_worker_count)
    jobs = create_jobs(load_params(), job_count)
    pool = LocalPool(requested_count, load_dataset())
    first_round_barrier = threading.Barrier(first_round_size, timeout=10)
    running_seeds = set()
    concurrency_by_seed = {}

    def run_fake_task(task, on_progress):
        _, job = task.arguments
        running_seeds.add(job.seed)
        concurrency_by_seed[job.seed] = len(running_seeds)
        if job.seed < first_round_size:
            first_round_barrier.wait()
        time.sleep(0.01)
        running_seeds.remove(job.seed)
        return job.seed

    monkeypatch.setattr(pool, "run_task", run_fake_task)
    results = sorted(pool.train(jobs, print))
    assert results == [(index, index) for index in range(job_count)]
    assert max(concurrency_by_seed.values()) == first_round_size
    later_seeds = range(first_round_size, job_count)
    assert max(concurrency_by_seed[seed] for seed in later_seeds) <= core_count


def test_jobs_of_different_configs_get_no_extra_worker(prepared_workspace, monkeypatch):
    simulate_machine(monkeypatch, core_count=2, max_worker_count=9)
    set_params({"augment.rotation": [1, 2]})
    jobs = create_jobs(load_params(), 5)
    pool = LocalPool()
    assert pool.count_extra_workers(jobs) == 0
    assert pool.count_extra_workers(jobs[::2]) == 1


def test_large_model_reduces_the_worker_count(prepared_workspace, monkeypatch):
    simulate_machine(monkeypatch, core_count=8, max_worker_count=8)
    set_params({"model.architecture": "128C3same-128C3same-GP-10", "train.batch_size": 600})
    pool = LocalPool(dataset=load_dataset())
    pool.reserve_workers(create_jobs(load_params(), 1))
    assert 1 < pool.worker_count < 5


def test_model_that_exceeds_the_memory_is_rejected(prepared_workspace, monkeypatch):
    simulate_machine(monkeypatch, core_count=8, max_worker_count=8)
    set_params({"model.architecture": "2048C3same-GP-10", "train.batch_size": 600})
    output = run_cli_expecting_error(ConfigError, "train", parameter="train.batch_size")
    assert "2048C3same-GP-10" in output


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="requires CPU affinity")
def test_worker_count_respects_cpu_affinity():
    program = (
        "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "
        "from pipeline.parallel.local_pool import LocalPool; print(LocalPool().worker_count)"
    )
    assert run_shell(f'python -c "{program}"') == "1\n"


def test_worker_count_respects_the_memory_limit_of_a_parent_cgroup(monkeypatch):
    contents = {
        Path("proc/self/cgroup"): "0::/job/step\n",
        Path("sys/fs/cgroup/job/step/memory.max"): "max\n",
        Path("sys/fs/cgroup/job/memory.max"): "2000000000\n",
    }
    for path, content in contents.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
    limits = list(resources.read_cgroup_memory_limits(Path()))
    assert limits == [2_000_000_000]
    monkeypatch.setattr(resources, "read_cgroup_memory_limits", lambda: limits)
    assert get_default_worker_count() == 1


@pytest.mark.parametrize(
    ("requested_count", "expected_count"), [(None, 8), (-1, 8), (-2, 7), (-20, 1), (12, 12)]
)
def test_negative_worker_count_is_relative_to_the_cores(
    monkeypatch, requested_count, expected_count
):
    simulate_machine(monkeypatch, core_count=8, max_worker_count=100)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # It applies only inside a joblib job.
    assert LocalPool(requested_count).worker_count == expected_count


@pytest.mark.parametrize(("job_count", "expected_count"), [(1, 8), (2, 1)])
def test_concurrent_threading_jobs_get_one_worker_each(monkeypatch, job_count, expected_count):
    simulate_machine(monkeypatch, core_count=8, max_worker_count=100)
    parallel = joblib.Parallel(job_count, backend="threading")
    worker_counts = parallel([joblib.delayed(get_default_worker_count)()] * 2)
    assert worker_counts == [expected_count] * 2


@pytest.mark.parametrize("thread_limit", [1, 2])
def test_loky_jobs_get_joblibs_thread_limit(thread_limit):
    program = (
        "import joblib; from pipeline.parallel.resources import get_joblib_core_limit\n"
        f"with joblib.parallel_config('loky', inner_max_num_threads={thread_limit}):\n"
        "    print(*joblib.Parallel(2)([joblib.delayed(get_joblib_core_limit)()]))"
    )
    output, _ = start_process(sys.executable, "-c", program).communicate(timeout=60)
    assert output == f"{min(thread_limit, resources.count_cores())}\n"
