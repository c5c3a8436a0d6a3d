"""The training loop, augmentation and transfer learning."""
