"""Groups: the rows that must share a cross-validation fold."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pipeline.data.dataset import Dataset
from pipeline.data.duplicates import find_near_duplicate_pairs
from pipeline.files import compute_sha256
from pipeline.formatting import format_count

# A cluster of near-duplicates that exceeds both limits is a type of image, not a set of copies.
MAX_CLUSTER_FRACTION = 0.1  # of the distinct images
SMALL_CLUSTER_SIZE = 4  # distinct images

# An image that occurs in more named groups, such as a blank image, does not merge them.
MAX_MERGED_NAME_FRACTION = 0.25  # of the distinct names
MAX_MERGED_NAME_BOUNDS = 2, 5

logger = logging.getLogger(__name__)


def assign_groups(dataset: Dataset, group_names: Sequence[str] | None) -> Dataset:
    """Return `dataset` with `groups` set.

    The groups are the connected components of equal names, identical images and near-duplicates.
    Each is identified by the smallest of its `image_hashes`.

    Args:
        dataset: The training set.
        group_names: One name per row, such as a patient id, or "" for a row without a group.
    """
    row_count = len(dataset.labels)
    if group_names is not None and len(group_names) != row_count:
        raise ValueError(f"group_names has {len(group_names):,} items for {row_count:,} rows.")
    groups = _cluster_duplicates(dataset)
    if group_names is not None and any(group_names):
        groups = _merge_named_groups(groups, group_names)
        _, group_sizes = np.unique(groups, return_counts=True)
        logger.info(
            "Each group stays in one fold: %s in %s; the largest group has %s.",
            format_count(row_count, "row"),
            format_count(len(group_sizes), "group"),
            format_count(int(group_sizes.max()), "row"),
        )
    digest = None
    if not np.array_equal(groups, dataset.image_hashes):
        digest = compute_sha256(groups.tobytes())
    return replace(dataset, groups=groups).update_schema(groups_digest=digest)


def _cluster_duplicates(dataset: Dataset) -> np.ndarray:
    """Return, for each row, the smallest hash among its duplicates and near-duplicates."""
    # Searching in the order of the hashes makes the result independent of the row order.
    hashes, first_indices, image_indices = np.unique(
        dataset.image_hashes, return_index=True, return_inverse=True
    )
    pairs = image_indices[find_near_duplicate_pairs(dataset.images, first_indices)]
    components = _find_components(len(hashes), pairs)
    cluster_sizes = np.bincount(components)[components]
    is_oversized = cluster_sizes > max(SMALL_CLUSTER_SIZE, MAX_CLUSTER_FRACTION * len(hashes))
    cluster_hashes = np.where(is_oversized, hashes, _compute_component_minima(hashes, components))
    clusters = cluster_hashes[image_indices]

    is_near_duplicate = ((cluster_sizes > 1) & ~is_oversized)[image_indices]
    if is_near_duplicate.any():
        _, row_counts = np.unique(clusters[is_near_duplicate], return_counts=True)
        logger.info(
            "Near-duplicate images stay in one fold: %s in %s; the largest group has %s.",
            format_count(int(row_counts.sum()), "row"),
            format_count(len(row_counts), "group"),
            format_count(int(row_counts.max()), "row"),
        )
    if is_oversized.any():
        logger.info(
            "%s are not grouped as near-duplicates, because each of their clusters of similar "
            "images holds over %s of the distinct images. Out-of-fold scores may be optimistic.",
            format_count(int(is_oversized[image_indices].sum()), "row"),
            f"{MAX_CLUSTER_FRACTION:.0%}",
        )
    return clusters


def _merge_named_groups(clusters: np.ndarray, group_names: Sequence[str]) -> np.ndarray:
    """Return each row's group id, given the result of `_cluster_duplicates`."""
    cluster_hashes, cluster_indices = np.unique(clusters, return_inverse=True)
    cluster_count = len(cluster_hashes)
    # The graph has a node for each cluster and for each name, and an edge for each named row.
    names = filter(None, dict.fromkeys(group_names))
    node_by_name = {name: node for node, name in enumerate(names, cluster_count)}
    row_nodes = np.array([node_by_name.get(name, -1) for name in group_names])
    is_named = row_nodes >= 0
    edges = np.unique(np.column_stack([cluster_indices, row_nodes])[is_named], axis=0)

    max_name_count = np.clip(MAX_MERGED_NAME_FRACTION * len(node_by_name), *MAX_MERGED_NAME_BOUNDS)
    is_common_cluster = np.bincount(edges[:, 0], minlength=cluster_count) > max_name_count
    edges = edges[~is_common_cluster[edges[:, 0]]]
    node_components = _find_components(cluster_count + len(node_by_name), edges)
    components = node_components[np.where(is_named, row_nodes, cluster_indices)]

    is_common = is_common_cluster[cluster_indices]
    if is_common.any():
        logger.info(
            "%s hold images that occur in more than %d groups. Those groups are not merged.",
            format_count(int(is_common.sum()), "row"),
            max_name_count,
        )
    # A common image's hash would give several components the same id, so it identifies only
    # components that have no other image.
    has_other_image = np.isin(components, components[~is_common])
    hashes = np.where(is_common & has_other_image, clusters.max(), clusters)
    return _compute_component_minima(hashes, components)


def _find_components(node_count: int, edges: np.ndarray) -> np.ndarray:
    """Return each node's connected component, given `edges` with shape (edge_count, 2)."""
    if not len(edges):
        return np.arange(node_count)
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(edges), bool), tuple(edges.T)), shape=(node_count, node_count))
    _, components = connected_components(graph, directed=False)
    return components


def _compute_component_minima(values: np.ndarray, components: np.ndarray) -> np.ndarray:
    """Replace each of `values` with the smallest value in its component."""
    minima = np.full(components.max() + 1, values.max())
    np.minimum.at(minima, components, values)
    return minima[components]
