autocmd BufRead,BufNewFile *.hd setlocal filetype=hd commentstring=#\ %s
