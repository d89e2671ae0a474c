from evosearch.cli import app

app(prog_name="evo")
