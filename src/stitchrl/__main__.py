from stitchrl.cli import main

main()
