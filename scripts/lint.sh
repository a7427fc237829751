#!/bin/bash
# Check the formatting and run each language's linter; report all that fail.
#
# Usage: lint.sh [--format] [FILE...]
#   --format    reformat the C, Perl and Python sources in place instead

source "$(dirname "$0")/lib.sh"

failed=()

# classify_files [FILE...]: sort those, or the whole checkout, by language.
classify_files() {
	local file
	c_files=() perl_files=() python_files=() shell_files=() pages=() workflows=()
	for file in "$@"; do
		[[ -e $file ]] || die "there is no file \"$file\"" "Name files from the top of the checkout."
	done
	while IFS= read -r -d '' file; do
		file=${file#./}
		case $file in
		patches/*) ;;
		*.[ch]) c_files+=("$file") ;;
		*.p[lm]) perl_files+=("$file") ;;
		*.md) pages+=("$file") ;;
		.github/workflows/*) workflows+=("$file") ;;
		*.py) python_files+=("$file") ;;
		*.sh | .ci/run) shell_files+=("$file") ;;
		esac
	done < <(find "${@:-.}" -name '.?*' ! -name .ci ! -name .github -type d -prune -o -type f -print0 | sort -z)
}

# Put ruff and mypy on PATH, in the versions that lint-requirements.txt names.
use_python_tools() {
	PATH=$(python_venv lint "$scripts/lint-requirements.txt"):$PATH
	export RUFF_NO_CACHE=true MYPY_CACHE_DIR=$cache/mypy
}

reformat() {
	((${#c_files[@]} == 0)) || clang-format -i "${c_files[@]}"
	((${#perl_files[@]} == 0)) ||
		perltidy --profile=.perltidyrc --backup-and-modify-in-place --backup-file-extension=/ \
			--standard-error-output "${perl_files[@]}"
	if ((${#python_files[@]} > 0)); then
		use_python_tools
		ruff check --quiet --select I --fix "${python_files[@]}"
		ruff format --quiet "${python_files[@]}"
	fi
}

# check NAME COMMAND...
check() {
	say "$1"
	"${@:2}" || failed+=("$1")
}

check_perl_format() {
	local file status=0
	for file in "${perl_files[@]}"; do
		perltidy --profile=.perltidyrc --standard-error-output --standard-output "$file" |
			diff -u --label "$file" --label "$file, formatted" "$file" - || status=1
	done
	return "$status"
}

# Against the headers of the server with assertions, so that it sees them.
run_clang_tidy() {
	local prefix file
	"$scripts/postgres.sh" assert || return
	prefix=$("$scripts/postgres.sh" --print-prefix assert)
	for file in "${c_files[@]}"; do
		[[ $file == *.h ]] || printf '%s\0' "$file"
	done | xargs -0 -r -P "$(nproc)" -I '{}' clang-tidy --quiet '{}' -- \
		-D_GNU_SOURCE -DPGBINDIR='""' -fno-caret-diagnostics -I. -Isrc -Ipatches \
		-isystem "$("$prefix/bin/pg_config" --includedir-server)" \
		-isystem "$("$prefix/bin/pg_config" --includedir)"
}

# Debian 12 has no package of it.
run_actionlint() {
	PATH=$PATH:$cache/actionlint/bin
	if ! command -v actionlint >/dev/null && command -v micromamba >/dev/null; then
		open_cache
		micromamba create --quiet --yes --root-prefix "$cache/mamba" --prefix "$cache/actionlint" \
			--override-channels --channel conda-forge actionlint >&2 || return
	fi
	command -v actionlint >/dev/null || { say "Not run: install actionlint or micromamba" && return; }
	actionlint "${workflows[@]}"
}

cd "$checkout"
"$scripts/deps.sh" lint
if [[ ${1:-} == --format ]]; then
	classify_files "${@:2}"
	reformat
	exit
fi
classify_files "$@"

if ((${#c_files[@]} > 0)); then
	check clang-format clang-format --dry-run --Werror "${c_files[@]}"
	check includes perl scripts/check-includes.pl
	check clang-tidy run_clang_tidy
fi
if ((${#perl_files[@]} > 0)); then
	check perltidy check_perl_format
	check perlcritic perlcritic --quiet --profile .perlcriticrc "${perl_files[@]}"
fi
if ((${#python_files[@]} > 0)); then
	use_python_tools
	check "ruff format" ruff format --quiet --diff "${python_files[@]}"
	check "ruff check" ruff check --quiet "${python_files[@]}"
	check mypy mypy --strict --no-error-summary "${python_files[@]}"
fi
((${#pages[@]} == 0)) || check links perl scripts/check-links.pl "${pages[@]}"
((${#workflows[@]} == 0)) || check actionlint run_actionlint
((${#shell_files[@]} == 0)) || check shellcheck shellcheck "${shell_files[@]}"

((${#failed[@]} == 0)) ||
	die "these checks failed: $(printf '%s, ' "${failed[@]}" | sed 's/, $//')" "\"make format\" mends the formatting."
