#!/bin/sh
# Prints the C source of the table that src/codegen/cuda/embedded.h declares, from the files given.
set -eu

printf '#include "codegen/cuda/embedded.h"\n\n#include <stddef.h>\n\n'
echo 'const EmbeddedFile embedded_files[] = {'
for file in "$@"; do
  echo "    {\"${file##*/}\", \"\""
  # Question marks are escaped so that no pair of them starts a trigraph.
  tr -d '\r' < "$file" | sed -e 's/[\\"?]/\\&/g' -e 's/.*/     "&\\n"/'
  echo '    },'
done
printf '    {NULL, NULL},\n};\n'
