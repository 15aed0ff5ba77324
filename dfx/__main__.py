from dfx.cli import run

run()
