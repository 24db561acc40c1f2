<testsuite><testcase classname="c" name="a"/><testcase name="b"><skipped/></testcase></testsuite>
