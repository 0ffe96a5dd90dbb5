from jaxkg.cli.main import main

main()
