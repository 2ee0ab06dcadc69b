"""`python -m mlrs`, which runs a scikit-learn program with mlrs doing the work that it can."""

from mlrs._runner.command import main

if __name__ == "__main__":
    main()
