from templfit.cli import main

main()
