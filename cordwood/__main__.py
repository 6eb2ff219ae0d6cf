"""`python -m cordwood`, the same program as the `cordwood` command."""

from cordwood.launcher import main

if __name__ == "__main__":
    main()
