import typer
from aiconform.cli import lab
app = typer.Typer(pretty_exceptions_enable=False)
app.add_typer(lab.app, name="lab")
def main(): app()
