"""The bundled study files."""

from pathlib import Path

from support import load_params

from pipeline.commands.study import list_study_files
from pipeline.config.yaml_io import read_yaml
from pipeline.network.model_spec import ModelSpec
from pipeline.study.config import create_variants, read_study_config
from pipeline.workspace.paths import Workspace


def test_every_study_stage_has_file_with_distinct_valid_variants(workspace):
    study_paths = list_study_files(Workspace(Path()))
    stage_names = read_yaml(Path("studies/dvc.yaml"))["stages"]["study"]["foreach"]
    assert set(stage_names) <= set(study_paths)
    for path in study_paths.values():
        variants = create_variants(read_study_config(path), path, load_params(), epochs=None)
        assert len({repr(params) for params in variants.values()}) == len(variants)
        for params in variants.values():
            for model_config in params.list_model_configs():
                assert ModelSpec(model_config, input_shape=(28, 28, 1), class_count=10).layers
