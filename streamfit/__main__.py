from streamfit.cli import main

main()
