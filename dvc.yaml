stages:
  # DVC hashes neither symlinked directories nor installed code. This stage writes digests of the
  # data and of the code that each stage imports, and the other stages depend on those files.
  watch:
    cmd: python -m pipeline watch
    always_changed: true
    outs:
      - derived/watched: {cache: false, persist: true}

  fetch:
    cmd: python -m pipeline fetch
    params: [data.source, data.mirror]
    deps: [derived/watched/fetch.txt, derived/watched/data.txt]
    outs: [derived/fetched, derived/source.txt]

  prepare:
    cmd: python -m pipeline prepare
    params: [data]
    deps:
      - derived/watched/prepare.txt
      - derived/watched/data.txt
      - derived/watched/rows.txt
      - derived/fetched
    outs: [derived/prepared]

  plan:
    cmd: python -m pipeline plan
    params: [model, augment, train, validation]
    deps: [derived/watched/plan.txt, derived/prepared]
    outs: [reports/plan.yaml]

  train:
    cmd: python -m pipeline train
    params: [model, augment, train, validation, ensemble]
    deps: [derived/watched/train.txt, derived/prepared, reports/plan.yaml]
    outs: [models]

  predict:
    cmd: python -m pipeline predict
    params: [data]
    deps: [derived/watched/predict.txt, derived/watched/data.txt, derived/fetched, models]
    outs:
      - submissions/submission.csv
      - submissions/submission.record.json
      - submissions/submission.probabilities.npz

  evaluate:
    cmd: python -m pipeline evaluate
    params: [data]
    deps:
      - derived/watched/evaluate.txt
      - derived/watched/data.txt
      - derived/fetched
      - derived/prepared
      - models
      - submissions/submission.csv
    outs: [reports/report.html, reports/doubtful-labels.csv, reports/out-of-fold.csv, reports/plots]
    metrics: [reports/metrics.json]

plots:
  - Loss, mean of the members:
      x: epoch
      y: {reports/plots/curves.json: [train_loss, held_out_loss]}
      y_label: cross-entropy
  - Accuracy, mean of the members:
      x: epoch
      y: {reports/plots/curves.json: [train_accuracy, held_out_accuracy]}
      y_label: accuracy
  - Ensemble size, on the test rows:
      x: members
      y: {reports/plots/ensemble-size.json: [answers_unlike_all_members, errors]}
      y_label: rows
  - Confusion:
      template: confusion_counts
      x: predicted
      y: {reports/plots/confusion.json: actual}
