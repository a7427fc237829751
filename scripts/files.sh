# shellcheck shell=bash
# What lint.sh and format.sh share: which files there are, and the Python tools.

# classify_files [FILE...]: sort those, or the whole checkout, by language.
classify_files() {
	local file
	c_files=() perl_files=() python_files=() shell_files=()
	for file in "$@"; do
		[[ -e $file ]] || die "there is no file \"$file\"" "Name files from the top of the checkout."
	done
	while IFS= read -r -d '' file; do
		file=${file#./}
		case $file in
		patches/*) ;;
		*.[ch]) c_files+=("$file") ;;
		*.p[lm]) perl_files+=("$file") ;;
		*.py) python_files+=("$file") ;;
		*.sh | .ci/run) shell_files+=("$file") ;;
		esac
	done < <(find "${@:-.}" -name '.?*' ! -name .ci -type d -prune -o -type f -print0 | sort -z)
}

# Put ruff and mypy on PATH, in the versions that lint-requirements.txt names.
# shellcheck disable=SC2154 # lib.sh sets cache and scripts
use_python_tools() {
	local venv=$cache/python-tools requirements=$scripts/lint-requirements.txt
	open_cache
	(
		lock python-tools
		! cmp -s "$requirements" "$venv/requirements.txt" || exit 0
		say "Installing the Python linters in $venv"
		{ python3 -m venv --clear "$venv" && "$venv/bin/pip" install --requirement "$requirements"; } \
			>"$venv.log" 2>&1 || die_with_log "$venv.log" "could not install the Python linters"
		cp "$requirements" "$venv/requirements.txt"
	)
	export PATH=$venv/bin:$PATH RUFF_NO_CACHE=true MYPY_CACHE_DIR=$cache/mypy
}
