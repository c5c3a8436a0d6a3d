"""``python -m edgecnn``, which is also how ``torchrun -m edgecnn`` starts its workers."""

from .cli import main

if __name__ == "__main__":
    main()
