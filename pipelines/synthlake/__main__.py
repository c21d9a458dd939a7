"""Makes `python -m synthlake` the same as the `synthlake` command."""

from synthlake.cli import main

main()
