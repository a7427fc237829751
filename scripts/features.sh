#!/bin/bash
# Print the configure options of a server for real use, one to a line, and install
# the packages that they need.  Later options win: ours, those of the server whose
# pg_config is PG_LIKE, and then PG_CONFIGURE.

source "$(dirname "$0")/lib.sh"

ours=(CFLAGS=-O2 --with-icu --with-libxml --with-libxslt --with-uuid=e2fs --with-ldap --with-gssapi
	--with-pam --with-systemd --enable-nls --with-system-tzdata=/usr/share/zoneinfo)

declare -A packages_for=(
	[libxml]=libxml2-dev [libxslt]=libxslt1-dev [ldap]=libldap-dev [gssapi]=libkrb5-dev
	[pam]=libpam0g-dev [systemd]=libsystemd-dev [nls]=gettext [system-tzdata]=tzdata
	[uuid]=uuid-dev [perl]=libperl-dev [python]=python3-dev [tcl]=tcl-dev
	[llvm]="llvm-dev clang" [selinux]=libselinux1-dev [dtrace]=systemtap-sdt-dev
	[libcurl]=libcurl4-openssl-dev [libnuma]=libnuma-dev [liburing]=liburing-dev
)

# Split as a shell would, and run nothing.
words_of() {
	xargs --no-run-if-empty printf '%s\n' <<<"$1"
}

# What that server can do, without where it lives and how it was packaged.
options_like() {
	words_of "$("$1" --configure)" |
		grep -E '^(--(with|without|enable|disable)-|(C|CXX|CPP|LD)FLAGS=|(PYTHON|CLANG|LLVM_CONFIG)=)' |
		grep -vE -e '-(option-checking|silent-rules|maintainer-mode|dependency-tracking|rpath|extra-version)\b' \
			-e '^--(enable-(debug|depend|tap-tests)|with-(lz4|zstd|ssl=openssl))$' || true
}

[[ -z ${PG_LIKE:-} || $(major_of "$PG_LIKE") == "$PG_MAJOR" ]] ||
	die "\"$PG_LIKE\" belongs to PostgreSQL $(major_of "$PG_LIKE"), not $PG_MAJOR" \
		"Leave out PG_MAJOR, or set PG_LIKE to a server of that major."
extra=$(words_of "${PG_CONFIGURE:-}") ||
	die "PG_CONFIGURE cannot be split into options" "Close each quote in it."
! grep -E '^--([a-z-]*(prefix|dir)(=|$)|disable-rpath)' <<<"$extra" >&2 ||
	die "PG_CONFIGURE may not say where files go" "Set PREFIX instead."

# The last word on each option, sorted, so that a build like itself is the same build.
mapfile -t options < <({
	printf '%s\n' "${ours[@]}"
	[[ -z ${PG_LIKE:-} ]] || options_like "$PG_LIKE"
	echo "$extra"
} | tac | awk '{
	name = $0
	sub(/=.*/, "", name)
	sub(/^--(with|without|enable|disable)-/, "", name)
} name != "" && !seen[name]++' | LC_ALL=C sort)

packages=()
for option in "${options[@]}"; do
	wanted=
	if [[ $option =~ ^--(with|enable)-([^=]+) && $option != *=no ]]; then
		wanted=${packages_for[${BASH_REMATCH[2]}]:-}
	elif [[ $option =~ ^LLVM_CONFIG=/usr/bin/llvm-config-([0-9]+)$ && " ${options[*]} " == *' --with-llvm '* ]]; then
		wanted="llvm-${BASH_REMATCH[1]}-dev clang-${BASH_REMATCH[1]}"
	fi
	read -r -a words <<<"$wanted"
	packages+=("${words[@]}")
done
"$scripts/deps.sh" -- "${packages[@]}"
printf '%s\n' "${options[@]}"
