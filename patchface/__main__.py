"""`python -m patchface`, which is how torchrun starts it."""

from patchface.cli import main

if __name__ == "__main__":
    main()
