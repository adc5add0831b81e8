"""The PyTorch models. Only `layers` and `optimization` import torch, and they are imported when a network is used.

Terms:

- cross-section: the rows of all stocks at one time_id.
- batch: the cross-sections of one optimizer step, with arrays of shape (time_id, stock, ...).
- module: a ``torch.nn.Module``.
- raw score: a module's output, before the target's transform and the objective's link are inverted.
"""
