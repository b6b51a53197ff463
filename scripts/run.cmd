@echo off
rem Windows: install Scanmend into .venv if necessary, then run `scanmend ARGS`.
setlocal
pushd "%~dp0.."
set /p version=<.python-version
copy /b pyproject.toml + constraints.txt "%TEMP%\scanmend-requirements" >nul
fc /b "%TEMP%\scanmend-requirements" .venv\installed-run >nul 2>&1 && goto run

echo Installing Scanmend into .venv. This takes a minute or two, once. 1>&2
py -%version% -m venv --clear .venv || (
  echo Scanmend needs Python %version%. Get it from python.org, and run this again. 1>&2
  exit /b 1
)
.venv\Scripts\python scripts\install.py || exit /b 1
.venv\Scripts\python -P -m scanmend.app.cli.warm_up first
start "" /b /low .venv\Scripts\pythonw -P -m scanmend.app.cli.warm_up rest
copy /b "%TEMP%\scanmend-requirements" .venv\installed-run >nul

:run
popd
"%~dp0..\.venv\Scripts\scanmend" %*
