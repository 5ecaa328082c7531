<?xml version="1.0" encoding="UTF-8"?>
<!--
Fast DDS's default shared memory is smaller than an image, so an image overwrites messages that
have not been read yet. Best-effort ones are lost; reliable ones come seconds late.
This profile adds a 16 MiB segment, and leaves the network transports as they are.
-->
<profiles xmlns="http://www.eprosima.com">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>images</transport_id>
      <type>SHM</type>
      <segment_size>16777216</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="images" is_default_profile="true">
    <rtps>
      <userTransports><transport_id>images</transport_id></userTransports>
    </rtps>
  </participant>
</profiles>
