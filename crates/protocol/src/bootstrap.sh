# Runs the cached agent, or asks for it and then runs it. bootstrap.rs sets cs_name, cs_sum, cs_packed and cs_reuse,
# tries the places, and joins these lines with spaces: end each command with `;`. For the sake of csh and fish as login
# shells, use no single quote, exclamation mark or double backslash.
cs_report() { echo; echo "callsheet-agent: $*"; };
cs_run() { exec "$1" serve "$cs_name" "$cs_sum" $2; };
cs_owned() { [ -d "$1" ] && [ -O "$1" ] && { [ -h "$1" ] || return 0; return 1; }; };
cs_intact() {
  [ "$(find "$1" "$2" -prune \( -perm -020 -o -perm -002 \); cksum <"$2")" = "$cs_sum" ];
};
cs_unpack() {
  $cs_packed && command -v "$1" >/dev/null || return 1;
  cs_report "$1" "$cs_name"; read -r cs_size; head -c "$cs_size" | { "$1" -dc >"$2"; cat >/dev/null; };
};
# If the session ends during an upload, the next report would kill the shell before it has tidied up.
cs_abandon() { rm -rf "$cs_new"; exit 1; };
cs_receive() {
  trap cs_abandon HUP PIPE TERM;
  (umask 077; set -C; echo : >"$1") && chmod 700 "$1" && "$1" </dev/null || return 1;
  cs_unpack zstd "$1" || cs_unpack gzip "$1" || {
    cs_report plain "$cs_name"; read -r cs_size; head -c "$cs_size" | { cat >"$1"; cat >/dev/null; };
  };
  [ "$(cksum <"$1")" = "$cs_sum" ] && "$1" probe </dev/null;
};
cs_installed() {
  [ -f "$1" ] || return 0;
  [ "$(cksum <"$1")" = "$cs_sum" ] && cs_run "$1" installed;
  cs_report none "$1 is not the agent of this callsheet, $cs_name"; exit;
};
cs_cached() {
  cs_file="$1/$cs_name";
  $cs_reuse && cs_owned "$1" && [ -O "$cs_file" ] && [ -x "$cs_file" ] &&
    cs_intact "$1" "$cs_file" && cs_run "$cs_file" cached;
  (umask 077; mkdir -p "$1") && cs_owned "$1" && chmod 700 "$1" && cs_new=$(mktemp -u "$1/new-XXXXXXXXXX") || return;
  cs_receive "$cs_new" && mv -f "$cs_new" "$cs_file" && cs_run "$cs_file" cached;
  rm -f "$cs_new";
};
cs_temporary() {
  [ -d "$1" ] && cs_new=$(mktemp -d "$1/callsheet-XXXXXXXXXX") || return;
  cs_receive "$cs_new/$cs_name" && cs_run "$cs_new/$cs_name" temporary;
  rm -rf "$cs_new";
};
