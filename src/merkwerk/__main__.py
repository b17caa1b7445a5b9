from merkwerk.cli import main

main()
