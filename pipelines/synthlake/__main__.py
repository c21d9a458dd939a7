from synthlake.cli import main

main()
