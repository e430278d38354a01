from folkmoot.cli import main

main(prog_name="folkmoot")
