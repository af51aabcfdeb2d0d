"""Pseudo-labels: confident predictions on unlabeled images, used as additional training rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pipeline.data.dataset import Dataset
from pipeline.ensemble.aggregation import apply_temperature, fit_temperature
from pipeline.ensemble.ensemble import Member, compute_oof_average
from pipeline.ensemble.predictor import EnsemblePrediction, Predictor
from pipeline.training.job import PseudoLabels, TrainingJob


def add_pseudo_labels(
    jobs: Sequence[TrainingJob],
    teachers: Sequence[Member],
    dataset: Dataset,
    confidence_threshold: float,
    predictor: Predictor,
) -> list[TrainingJob]:
    """Return `jobs` with the pseudo-labels of their teachers.

    A job uses only the teachers that held out the same fold, since others would leak that fold's
    labels. It uses no teacher after its own index, so a larger ensemble changes no earlier member.

    Args:
        jobs: The members' jobs.
        teachers: The results of training `jobs` without pseudo-labels, in the same order.
        dataset: The training set with its unlabeled images.
        confidence_threshold: The minimum calibrated probability of a pseudo-label.
        predictor: Runs the teachers.
    """
    teacher_probabilities = predictor.predict_members(teachers, dataset.unlabeled_images)
    student_jobs = []
    for job_index, job in enumerate(jobs):
        indices = [index for index in range(job_index + 1) if teachers[index].fold == job.fold]
        oof_indices, oof_average = compute_oof_average([teachers[index] for index in indices])
        temperature = fit_temperature(oof_average, dataset.labels[oof_indices])
        prediction = EnsemblePrediction([teacher_probabilities[index] for index in indices])
        probabilities = apply_temperature(prediction.mean_probabilities, temperature)
        confident_indices = np.flatnonzero(probabilities.max(axis=1) >= confidence_threshold)
        if len(confident_indices):
            labels = probabilities[confident_indices].argmax(axis=1)
            job = replace(
                job,
                name=f"{job.name} with {len(confident_indices):,} pseudo-labels",
                pseudo_labels=PseudoLabels(dataset.unlabeled_images, confident_indices, labels),
            )
        student_jobs.append(job)
    return student_jobs
