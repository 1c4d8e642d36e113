from matrix.cli.main import main

main()
