# Fetches the sources that release/dependencies.txt lists. Source release/targets.sh first.

# Prints the table without its comments.
dependency_table() { grep -v '^#' release/dependencies.txt; }

# Runs apt-get or apt-cache on the source packages of Debian 12 and 13, from the system's mirror.
apt_sources() {
  local apt=$release_cache/apt
  local own_lists=(-qq -o "Dir::State::Lists=$apt/lists" -o "Dir::Cache=$apt" -o APT::Sandbox::User=
    -o Dir::Etc::SourceList=/dev/null -o "Dir::Etc::SourceParts=$apt/parts")
  if [[ -z $(find "$apt/updated" -mtime -1 2>/dev/null) ]]; then
    mkdir -p "$apt"/{lists/partial,parts}
    sed -e 's/^Types:.*/Types: deb-src/' -e 's/^Suites:.*-security.*/Suites: bookworm-security/' \
      -e '/-security/!s/^Suites:.*/Suites: bookworm trixie/' /etc/apt/sources.list.d/debian.sources \
      >"$apt/parts/debian.sources" && apt-get "${own_lists[@]}" update >&2 && touch "$apt/updated"
  fi
  "$1" "${own_lists[@]}" "${@:2}"
}

# fetch_source PACKAGE VERSION SHA256 unpacks it, with Debian's patches, and sets $source.
fetch_source() {
  source=$release_cache/sources/$1-$2
  mkdir -p "${source%/*}"
  (
    flock 9 # Several targets may be building.
    [[ ! -d $source ]] || exit 0
    rm -rf "$source.download" && mkdir "$source.download" && cd "$source.download"
    for revision in $(apt_sources apt-cache madison "$1" | awk '{print $3}' | grep -F "$2-" | sort -urV); do
      ! apt_sources apt-get source --download-only --only-source "$1=$revision" &>/dev/null || break
      rm -f ./*
    done
    compgen -G '*.dsc' >/dev/null ||
      { say "Could not fetch $1 $2. If Debian has replaced it, update release/dependencies.txt" && exit 1; }
    [[ $(sha256sum "$1_$2".orig.tar.*z* | head -n 1) == "$3"* ]] ||
      { say "The source of $1 $2 does not have the hash in release/dependencies.txt" && exit 1; }
    dpkg-source -q --no-check --extract ./*.dsc unpacked >/dev/null
    mv unpacked "$source" && rm -r "$source.download"
  ) 9>"$release_cache/sources/lock"
}
