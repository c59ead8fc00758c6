from rdmacheck.cli.main import main

main()
