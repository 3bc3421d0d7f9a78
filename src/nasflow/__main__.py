from nasflow.cli import main

main()
