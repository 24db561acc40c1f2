<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="stored" tests="42" failures="1" errors="0" time="2.576">
  <testsuite name="new/setup" tests="4" failures="0" errors="0" skipped="0" time="0.963">
    <properties>
      <property name="evidence" value="live"/>
      <property name="note" value="sysroot: GPUs were looked for under /srv/sysroot, not on the machine itself"/>
    </properties>
    <testcase classname="new/setup" name="gpu">
      <system-out>assigned: renderD128, renderD129</system-out>
    </testcase>
    <testcase classname="new/setup" name="image">
      <system-out>stand-in:1 is sha256:780b8d117a61a413a10157f038266f124540f5035f27131bfae0b6c5c90369a7</system-out>
    </testcase>
    <testcase classname="new/setup" name="rocm">
      <system-out>ROCm 7.2.0</system-out>
    </testcase>
    <testcase classname="new/setup" name="profiler">
      <system-out>rocprofv3 1.0.0 starts</system-out>
    </testcase>
  </testsuite>
  <testsuite name="new/queued" tests="10" failures="0" errors="0" skipped="0" time="0.579">
    <properties>
      <property name="evidence" value="live"/>
    </properties>
    <testcase classname="new/queued" name="exit">
      <system-out>exit 0</system-out>
    </testcase>
    <testcase classname="new/queued" name="trace">
      <system-out>5 dispatch(es) from 1 process(es)</system-out>
    </testcase>
    <testcase classname="new/queued" name="arch">
      <system-out>all 5 dispatch(es) ran on gfx942
control: failed, as it must, with one dispatch moved to gfx90a</system-out>
    </testcase>
    <testcase classname="new/queued" name="scoped">
      <system-out>1 of 5 dispatch(es) inside, by launch
control: failed, as it must, with the markers removed</system-out>
    </testcase>
    <testcase classname="new/queued" name="dispatches">
      <system-out>1 dispatch(es) inside
control: failed, as it must, with the dispatch(es) inside dropped; and with 4 more dispatch(es) inside</system-out>
    </testcase>
    <testcase classname="new/queued" name="ranges">
      <system-out>1 range(s)
control: failed, as it must, with the range(s) dropped; and with 1 more range(s)</system-out>
    </testcase>
    <testcase classname="new/queued" name="processes">
      <system-out>1 dispatching process(es)
control: failed, as it must, with the dispatching process(es) dropped; and with 1 more dispatching process(es)</system-out>
    </testcase>
    <testcase classname="new/queued" name="kernel.gemm">
      <system-out>`Cijk_`: 1 dispatch(es) inside
control: failed, as it must, with the dispatch(es) inside dropped; and with 1 more dispatch(es) inside</system-out>
    </testcase>
    <testcase classname="new/queued" name="kernel.slow">
      <system-out>no dispatch matches `naive_conv`
control: failed, as it must, with a dispatch called naive_conv_fwd planted</system-out>
    </testcase>
    <testcase classname="new/queued" name="report">
      <system-out>the tool&apos;s header claims region &apos;probe_region&apos; (1 of 5)
control: failed, as it must, with the markers removed: rocprofv3 kernel profile (ALL kernels, 5 kernel dispatch(es), sorted by duration):</system-out>
    </testcase>
  </testsuite>
  <testsuite name="new/lint" tests="8" failures="0" errors="0" skipped="1" time="0.548">
    <properties>
      <property name="evidence" value="live"/>
    </properties>
    <testcase classname="new/lint" name="exit">
      <system-out>exit 0</system-out>
    </testcase>
    <testcase classname="new/lint" name="unchanged">
      <system-out>no source file was changed</system-out>
    </testcase>
    <testcase classname="new/lint" name="canary.bad.py">
      <system-out>the gate rejected bad.py by name
control: failed, as it must, with bad.py planted: exit 1</system-out>
    </testcase>
    <testcase classname="new/lint" name="junit">
      <system-out>1 passed, 1 skipped and 0 failed
control: failed, as it must, with the passes removed</system-out>
    </testcase>
    <testcase classname="new/lint" name="output">
      <system-out>the output has 1 text(s) and lacks 0, as expected
control: failed, as it must, with `checked` removed</system-out>
    </testcase>
    <testcase classname="new/lint" name="files">
      <system-out>the job wrote report.xml
control: failed, as it must, with report.xml removed</system-out>
    </testcase>
    <testcase classname="new/lint" name="junit.c.a">
      <system-out>passed</system-out>
    </testcase>
    <testcase classname="new/lint" name="junit.b">
      <skipped type="skip" message="skipped: ">skipped: </skipped>
    </testcase>
  </testsuite>
  <testsuite name="old/setup" tests="4" failures="0" errors="0" skipped="0" time="0.971">
    <properties>
      <property name="evidence" value="live"/>
    </properties>
    <testcase classname="old/setup" name="gpu">
      <system-out>assigned: renderD128, renderD129</system-out>
    </testcase>
    <testcase classname="old/setup" name="image">
      <system-out>stand-in:1 is sha256:780b8d117a61a413a10157f038266f124540f5035f27131bfae0b6c5c90369a7</system-out>
    </testcase>
    <testcase classname="old/setup" name="rocm">
      <system-out>ROCm 6.4.1-83</system-out>
    </testcase>
    <testcase classname="old/setup" name="profiler">
      <system-out>rocprofv3 1.0.0 starts</system-out>
    </testcase>
  </testsuite>
  <testsuite name="old/queued" tests="10" failures="1" errors="0" skipped="1" time="0.535">
    <properties>
      <property name="evidence" value="live"/>
    </properties>
    <testcase classname="old/queued" name="exit">
      <system-out>exit 0</system-out>
    </testcase>
    <testcase classname="old/queued" name="trace">
      <system-out>5 dispatch(es) from 1 process(es)</system-out>
    </testcase>
    <testcase classname="old/queued" name="arch">
      <system-out>all 5 dispatch(es) ran on gfx942
control: failed, as it must, with one dispatch moved to gfx90a</system-out>
    </testcase>
    <testcase classname="old/queued" name="scoped">
      <system-out>1 of 5 dispatch(es) inside, by launch
control: failed, as it must, with the markers removed</system-out>
    </testcase>
    <testcase classname="old/queued" name="dispatches">
      <system-out>1 dispatch(es) inside
control: failed, as it must, with the dispatch(es) inside dropped; and with 4 more dispatch(es) inside</system-out>
    </testcase>
    <testcase classname="old/queued" name="ranges">
      <skipped type="xfail" message="expected to fail (an example): expected 2 range(s), saw 1">expected to fail (an example): expected 2 range(s), saw 1
inside: 1 × Cijk_Ailk_Bljk_BBS_BH_UserArgs_MT256x224x64_MI16x16x1_SN_LDSB1_AFC0_AFEM8_AFEM8_ASEM32_CLR1_CADS0...
outside: 3 × Cijk_Ailk_Bljk_BBS_BH_UserArgs_MT256x224x64_MI16x16x1_SN_LDSB1_AFC0_AFEM8_AFEM8_ASEM32_CLR1_CADS0..., 1 × void at::native::(anonymous namespace)::distribution_elementwise_grid_stride_kernel&lt;float, 4, at:...</skipped>
    </testcase>
    <testcase classname="old/queued" name="processes">
      <system-out>1 dispatching process(es)
control: failed, as it must, with the dispatching process(es) dropped; and with 1 more dispatching process(es)</system-out>
    </testcase>
    <testcase classname="old/queued" name="kernel.gemm">
      <failure type="workload" message="`Cijk_`: expected 2 dispatch(es) inside, saw 1">`Cijk_`: expected 2 dispatch(es) inside, saw 1
inside: 1 × Cijk_Ailk_Bljk_BBS_BH_UserArgs_MT256x224x64_MI16x16x1_SN_LDSB1_AFC0_AFEM8_AFEM8_ASEM32_CLR1_CADS0...
outside: 3 × Cijk_Ailk_Bljk_BBS_BH_UserArgs_MT256x224x64_MI16x16x1_SN_LDSB1_AFC0_AFEM8_AFEM8_ASEM32_CLR1_CADS0..., 1 × void at::native::(anonymous namespace)::distribution_elementwise_grid_stride_kernel&lt;float, 4, at:...
end of stdout.log:
| ran
evidence: old/queued/ in the run folder
repro: probegate repro schema-1 old/queued</failure>
    </testcase>
    <testcase classname="old/queued" name="kernel.slow">
      <system-out>no dispatch matches `naive_conv`
control: failed, as it must, with a dispatch called naive_conv_fwd planted</system-out>
    </testcase>
    <testcase classname="old/queued" name="report">
      <system-out>the tool&apos;s header claims region &apos;probe_region&apos; (1 of 5)
control: failed, as it must, with the markers removed: rocprofv3 kernel profile (ALL kernels, 5 kernel dispatch(es), sorted by duration):</system-out>
    </testcase>
  </testsuite>
  <testsuite name="old/lint" tests="6" failures="0" errors="0" skipped="6" time="0.000">
    <properties>
      <property name="evidence" value="live"/>
    </properties>
    <testcase classname="old/lint" name="exit">
      <skipped type="skip" message="an example">an example</skipped>
    </testcase>
    <testcase classname="old/lint" name="unchanged">
      <skipped type="skip" message="an example">an example</skipped>
    </testcase>
    <testcase classname="old/lint" name="canary.bad.py">
      <skipped type="skip" message="an example">an example</skipped>
    </testcase>
    <testcase classname="old/lint" name="junit">
      <skipped type="skip" message="an example">an example</skipped>
    </testcase>
    <testcase classname="old/lint" name="output">
      <skipped type="skip" message="an example">an example</skipped>
    </testcase>
    <testcase classname="old/lint" name="files">
      <skipped type="skip" message="an example">an example</skipped>
    </testcase>
  </testsuite>
</testsuites>
