from dssm_cli.main import main

main()
