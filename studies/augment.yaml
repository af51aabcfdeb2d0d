about: How strong should the augmentation be?
preset: default
base:
  model.straighten: 0
  validation.folds: 3
margin: 0.02
variants:
  none: {augment: {rotation: 0, zoom: 0, shift: 0}}
  default: {augment: {rotation: 10, zoom: 0.15, shift: 0.04}}
  notebook: {augment: {rotation: 10, zoom: 0.1, shift: 0.1}}
  strong: {augment: {rotation: 20, zoom: 0.25, shift: 0.15}}
