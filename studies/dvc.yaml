# A separate pipeline, which a plain `dvc repro` does not run:
#   dvc repro studies/dvc.yaml:study@dropout
# Add a study's name to `foreach` to make it a stage; `pipeline study NAME` needs no stage.
# `dvc status` lists every stage that has not run, so the other bundled studies are omitted.
stages:
  study:
    foreach: [dropout]
    do:
      wdir: ..
      cmd: python -m pipeline study ${item}
      params: [model, augment, train, validation, ensemble.seed]
      deps:
        - derived/prepared
        - studies/${item}.yaml
        - derived/watched/study.txt
      outs:
        # Not cached, because `dvc pull` fails on the cached out of a study that has never run.
        - reports/studies/${item}:
            cache: false
