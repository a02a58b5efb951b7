"""`python -m seg_assets` is the `seg-assets` command."""

from seg_assets.cli.main import main

if __name__ == "__main__":
    main()
