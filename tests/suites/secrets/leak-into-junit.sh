escaped=$(echo "$TOKEN" | sed 's/&/\&amp;/; s/</\&lt;/; s/>/\&gt;/')
echo "<testsuite><testcase name=\"$escaped\"/></testsuite>" >r.xml
