_target_: skillos.envs.webshop.WebShop
