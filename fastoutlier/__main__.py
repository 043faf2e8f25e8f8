"""`python -m fastoutlier` is the `fastoutlier` command."""

from fastoutlier.cli.main import main

if __name__ == "__main__":
    main()
