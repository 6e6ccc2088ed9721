# Inputs from CSV, TSV and JSON lists.
. "$(dirname "$0")/lib.sh"
echo 'output("x", input("x", param("t", "float64"), param("shape", [None, None])))' >g.mlxg
# reads TEXT JSON [OPTION...]: the text is printf's format.
reads() {
  printf -- "$1" >x.csv
  run g.mlxg -i x=x.csv --format json "${@:3}"
  json_is .outputs.x.data "$2"
}
rejects() {
  printf -- "$1" >x.csv
  refuses "$2" g.mlxg -i x=x.csv "${@:3}"
}

check "the ways of saving one table all give it"
for text in '1.5,-2\n3,1250\n' '1.5,-2\r\n3,1250' '\xef\xbb\xbf1.5,-2\n3,1250\n' '1.5\t-2\n3\t1250\n' '1.5 -2\n  3   1250\n' \
  '1,5;-2\n3;1250\n' '1,5\t-2\n3\t1.250\n' '"1,5","-2"\n"3","1 250"\n' '1.5,-2\n3,"1,250"\n' '1.5|-2\n3|1.25E+03\n' \
  'a,b\n1.5,-2\n3,1250\n' '"a, in m","b\nper s"\n1.5,-2\n3,1250\n' 'Sales, 2024\n\nx1;x2\n1,5;-2\n3;1250\n' \
  '\n1.5, -2,\n,,\n3 , +1250,\n\n' ',,\n,1.5,-2\n,3,1250\n' '# made today\n1.5,\xe2\x88\x922\n3,1250\n' \
  'sep=;\n1,5;-2\n3;1250\n' ',a,b\n0,1.5,-2\n1,3,1250\n' ',0,1\n0,1.5,-2\n1,3,1250\n'; do
  reads "$text" '[[1.5,-2],[3,1250]]'
done
printf 'a\tb\r\n1.5\t-2\r\n' | iconv -t UTF-16 >x.txt
run g.mlxg -i x=x.txt --format json
json_is .outputs.x.data '[[1.5,-2]]'
stderr_has "skipped the heading that ends on line 1"

check "one column or one row is a vector"
reads 'weight\n2\n4\n' '[2,4]' --set 'shape=[None]'
reads '2,4\n' '[2,4]' --set 'shape=[2]'
reads '2,5;\n4;\n' '[2.5,4]' --set 'shape=[None]'
reads '2\n\n4\n' '[[2],[4]]'
stderr_has "skipped line 2, which is blank"
reads 'weight\n2,5\n' '[[2,5]]'
stderr_has "one name for two columns"

check "numbers take the declared type if it holds them"
reads '1.0,TRUE\nfalse,0\n' '[[true,true],[false,false]]' --set t=bool
reads 'nan,-inf\n' '[["nan","-inf"]]' --set t=float16
printf '9007199254740993,18446744073709551615\n' >x.csv
run g.mlxg -i x=x.csv --set t=uint64
stdout_has " 9007199254740993, 18446744073709551615]]"
rejects '1,2.5\n' "cannot hold the 2.5" --set t=int32
rejects '1,70000\n' "cannot hold the 70000" --set t=float16

check "what is ambiguous or missing is an error with its place and cause"
rejects '1;2\n1.234;5\n' "x.csv:2:1: error: '1.234' may be a fraction or thousands"
rejects '1\t2,345\n' "may be a fraction or thousands"
rejects '1,5;2.5\n' "has a decimal point, but earlier cells have decimal commas"
rejects '1,5\n2,25\n' "if the commas are decimal" --set 'shape=[None]'
rejects '1,5\n2,25\n' "if the commas are decimal" --set 'shape=[2]'
rejects '1,5\n2\n3,5\n' "this row has 1 numbers, but the first has 2"
rejects '1,2,3\n4,,6\n' "x.csv:2:3: error: '' is an empty cell"
rejects '1,oops\n3,4\n' "'oops' is not a number"
rejects 'N/A\n3\n' "'N/A' is not a number"
rejects 'a,b\n1,2\nTotal,2\n' "x.csv:3:1: error: 'Total' is not a number"
rejects '5%%,2\n' "'5%' is not a number"
rejects 'weight\nabout 1.5\n3\n' "x.csv:2:1: error"
rejects 'weight\n\xef\xbc\x91\n3\n' "is not a number"
rejects 'a,b\n' "no row of numbers"
rejects ',a\n7,1\n9,2\n' "the first column has no name"
echo 1 >x.csv
refuses "write --input NAME=" g.mlxg -i x.csv --set shape=1

check "a JSON list in a file is read as one on the command line"
printf '[[1, 2],\n [3, NaN]]\n' >x.json
run g.mlxg -i x=x.json --format json
json_is .outputs.x.data '[[1,2],[3,"nan"]]'

check "a table can be the expected value"
printf 'a,b\n1,2\n' >want.csv
run g.mlxg -i 'x=[[1, 2]]' --set t=float32 --expect want.csv
exits 1 g.mlxg -i 'x=[[1, 3]]' --expect x=want.csv
