from veto_cli.main import main

main()
