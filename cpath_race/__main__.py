from cpath_race.cli import main

main()
