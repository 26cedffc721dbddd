# The releases of Paddle that have a prebuilt plugin. Source it after scripts/lib/setup.sh.
paddle_versions=(2.6.2 3.0.0 3.1.1 3.2.2 3.3.1)
paddles=$PWD/.cache/release/paddle

# need_paddle VERSION unpacks that release's CPU wheel into $paddles/VERSION, once. The headers and
# the libraries' interfaces are the same for every Python, but 2.6.2 has no wheel for one after 3.12.
need_paddle() {
  venv=$paddles/venv need_python paddle-releases
  [[ -d $paddles/$1 ]] && return
  say "Unpacking Paddle $1"
  rm -rf "$paddles/unfinished"
  "$paddles/venv/bin/pip" install --quiet --no-deps --no-compile --target "$paddles/unfinished" \
    "paddlepaddle==$1"
  mv "$paddles/unfinished" "$paddles/$1"
}
